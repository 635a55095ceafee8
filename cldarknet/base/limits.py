"""The most that an input may ask for. Each is checked before the memory or time is spent."""

# Files, in bytes.
LARGEST_TEXT = 4 * 10**6  # a cfg, data, YAML, names, label or tuning file
LARGEST_LIST = 256 * 10**6  # of pictures; ImageNet's is about 90 MB
LARGEST_SENT_PICTURE = 128 * 10**6  # from a pipe or an address, which must be held whole
LARGEST_XML = 64 * 10**6
LARGEST_JSON = 2 * 10**9  # of labels; COCO's own largest is 470 MB
LARGEST_ONNX = 2**31 - 1  # protobuf's own limit; larger models keep their weights in other files

# A picture or a video frame. A 200-megapixel phone photo fits.
MOST_PIXELS = 2**28

# A network. Kernels count a buffer's values in 32 bits.
MOST_LAYERS = 4096
MOST_ONNX_NODES = 2**15
MOST_COMPUTED_VALUES = 2**28  # in an array that reading an ONNX file computes on the host
MOST_LAYER_INPUTS = 64  # that one route or shortcut lists
MOST_MAP_VALUES = 2**30  # in one picture's input, or one layer's output
MOST_CHANNELS = 2**22
MOST_ANCHORS = 1024
LARGEST_WINDOW = 1024  # a layer's size, padding or dilation
LARGEST_STRIDE = 64
MOST_PARAMETERS = 2**30  # so a .weights file has at most 4.3 GB
LARGEST_BATCH = 2**16  # pictures in one step of training
MOST_STEPS = 2**31 - 2  # of a run

# A cascade.
LARGEST_CASCADE_WINDOW = 128  # pixels a side
MOST_STAGES = 256
MOST_TREE_NODES = 63
MOST_NODES = 2**20  # as if every tree were as large as the largest

# A request to the service.
LARGEST_BODY = 32 * 10**6  # bytes
MOST_POSTED_PIXELS = 2**26  # a 64-megapixel photo fits
MOST_ANSWERED_BOXES = 10_000
