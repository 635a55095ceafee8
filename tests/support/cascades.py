"""Random cascades in OpenCV's layouts, and OpenCV's own results."""

import cv2
import numpy as np
from PIL import Image


def write_cascade(path, kind="stumps", window=(11, 9), stages=4, seed=0):
    """Kinds: stumps, trees, tilted, lbp, lbp trees, old. Each stage passes about half."""
    rng, (width, height) = np.random.default_rng(seed), window
    is_lbp, features = "lbp" in kind, []

    def rectangles():
        if is_lbp:
            w, h = rng.integers(1, [width // 3 + 1, height // 3 + 1])
            x, y = rng.integers([width - 3 * w + 1, height - 3 * h + 1])
            return f"<rect>{x} {y} {w} {h}</rect>"
        tilted = kind in ("tilted", "old") and rng.random() < 0.6
        w, h = rng.integers(1, min(window) // 2 + 1, 2)
        low, high = (
            ([h, 0], [width - w, height - w - h]) if tilted else (0, [width - w, height - h])
        )
        weights = ("-1.", "1.") if rng.random() < 0.5 else ("-1.", "3.", "-2.")
        places = (rng.integers(low, high, endpoint=True) for _ in weights)
        rects = (f"<_>{x} {y} {w} {h} {z}</_>" for (x, y), z in zip(places, weights, strict=True))
        return f"<rects>{''.join(rects)}</rects><tilted>{int(tilted)}</tilted>"

    def tree():
        shapes = [[(0, -1)], [(1, 0), (-1, -2)], [(0, 1), (-1, -2)], [(1, 2), (0, -1), (-2, -3)]]
        branches = shapes[rng.integers(4) if "trees" in kind or kind == "old" else 0]
        leaves, nodes = rng.uniform(-1, 1, len(branches) + 1), []
        leaves -= leaves.mean()
        for left, right in branches:
            split = rng.integers(-(2**31), 2**31, 8) if is_lbp else rng.normal(0, 0.003, 1)
            features.append(rectangles())
            sides = (
                f"<{side}_node>{to}</{side}_node>"
                if to > 0
                else f"<{side}_val>{leaves[-to]}</{side}_val>"
                for side, to in (("left", left), ("right", right))
            )
            old = f"<feature>{features[-1]}</feature><threshold>{split[0]}</threshold>"
            new = " ".join(map(str, (left, right, len(features) - 1, *split)))
            nodes.append(f"<_>{old}{''.join(sides)}</_>" if kind == "old" else new)
        if kind == "old":
            return f"<_>{''.join(nodes)}</_>\n"
        values = f"<leafValues>{' '.join(map(str, leaves))}</leafValues>"
        return f"<_><internalNodes>{' '.join(nodes)}</internalNodes>{values}</_>\n"

    names = ("stage_threshold", "trees") if kind == "old" else ("stageThreshold", "weakClassifiers")
    text = "".join(
        "<_><{0}>0.</{0}><{1}>\n{2}</{1}></_>\n".format(
            *names, "".join(tree() for _ in range(5 + 6 * stage))
        )
        for stage in range(stages)
    )
    if kind == "old":
        head = f'<it type_id="opencv-haar-classifier"><size>{width} {height}</size>'
        tail = "</it>"
    else:
        head = (
            f"<cascade><stageType>BOOST</stageType><featureType>{'LBP' if is_lbp else 'HAAR'}"
            f"</featureType>\n<height>{height}</height><width>{width}</width>"
            f"<featureParams><maxCatCount>{256 * is_lbp}</maxCatCount></featureParams>"
        )
        listed = "".join(f"<_>{feature}</_>\n" for feature in features)
        tail = f"<features>\n{listed}</features></cascade>"
    whole = f"<opencv_storage>\n{head}\n<stages>\n{text}</stages>\n{tail}</opencv_storage>\n"
    path.write_text(f'<?xml version="1.0"?>\n{whole}')
    return path


def blotches(width, height):
    """Colours that change every few pixels, with a flat corner."""
    noise = np.random.default_rng(3).integers(0, 256, (height // 3, width // 3, 3), np.uint8)
    pixels = np.array(Image.fromarray(noise).resize((width, height), Image.Resampling.BICUBIC))
    pixels[: height // 4, : width // 4] = 200
    return pixels


def opencv_boxes(path, pixels, *settings, **named):
    """Their corners, sorted."""
    classifier = cv2.CascadeClassifier(str(path))
    boxes = classifier.detectMultiScale(pixels[:, :, ::-1].copy(), *settings, **named)
    return sorted([x, y, x + w, y + h] for x, y, w, h in np.reshape(boxes, (-1, 4)).tolist())
