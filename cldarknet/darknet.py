"""In place of Darknet's `darknet.py`. See docs/migrating.md."""

# Scripts reach these through darknet.py, to build the arguments of its calls.
from ctypes import (
    POINTER as POINTER,
    byref as byref,
    c_char_p as c_char_p,
    c_float as c_float,
    c_int as c_int,
    pointer as pointer,
)
from typing import TYPE_CHECKING

from cldarknet.compat.darknet.boxes import (
    BOX as BOX,
    DETECTION as DETECTION,
    DETNUMPAIR as DETNUMPAIR,
    bbox2points as bbox2points,
    class_colors as class_colors,
    decode_detection as decode_detection,
    do_nms_obj as do_nms_obj,
    do_nms_sort as do_nms_sort,
    draw_boxes as draw_boxes,
    free_batch_detections as free_batch_detections,
    free_detections as free_detections,
    non_max_suppression_fast as non_max_suppression_fast,
    print_detections as print_detections,
    remove_negatives as remove_negatives,
    remove_negatives_faster as remove_negatives_faster,
)
from cldarknet.compat.darknet.images import (
    IMAGE as IMAGE,
    copy_image_from_bytes as copy_image_from_bytes,
    free_image as free_image,
    letterbox_image as letterbox_image,
    load_image as load_image,
    make_image as make_image,
    rgbgr_image as rgbgr_image,
)
from cldarknet.compat.darknet.messages import (
    set_output_stream as set_output_stream,
    set_trace as set_trace,
    set_verbose as set_verbose,
    show_version_info as show_version_info,
)
from cldarknet.compat.darknet.network import (
    METADATA as METADATA,
    add_skipped_class as add_skipped_class,
    clear_skipped_classes as clear_skipped_classes,
    del_skipped_class as del_skipped_class,
    detect_image as detect_image,
    free_network_ptr as free_network_ptr,
    get_network_boxes as get_network_boxes,
    load_meta as load_meta,
    load_net as load_net,
    load_net_custom as load_net_custom,
    load_network as load_network,
    network_dimensions as network_dimensions,
    network_height as network_height,
    network_predict_batch as network_predict_batch,
    network_width as network_width,
    predict as predict,
    predict_image as predict_image,
    predict_image_letterbox as predict_image_letterbox,
    set_gpu as set_gpu,
)

network_predict = predict
set_gpu_index = set_gpu

if not TYPE_CHECKING:  # for help(). Type checkers go by each import's `as`.
    __all__ = [name for name in dir() if name[0] != "_" and name != "TYPE_CHECKING"]
