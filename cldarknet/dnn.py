"""In place of `cv2.dnn` for Darknet models, beside OpenCV 4 or 5. See docs/migrating.md."""

from typing import TYPE_CHECKING

from cldarknet.compat.opencv.detection_model import DetectionModel as DetectionModel
from cldarknet.compat.opencv.functions import (
    NMSBoxes as NMSBoxes,
    NMSBoxesBatched as NMSBoxesBatched,
    blobFromImage as blobFromImage,
    blobFromImages as blobFromImages,
    softNMSBoxes as softNMSBoxes,
)
from cldarknet.compat.opencv.net import (
    Net as Net,
    readNet as readNet,
    readNetFromDarknet as readNetFromDarknet,
)

DNN_BACKEND_DEFAULT = 0
DNN_BACKEND_HALIDE = 1
DNN_BACKEND_INFERENCE_ENGINE = 2
DNN_BACKEND_OPENCV = 3
DNN_BACKEND_VKCOM = 4
DNN_BACKEND_CUDA = 5

DNN_TARGET_CPU = 0
DNN_TARGET_OPENCL = 1
DNN_TARGET_OPENCL_FP16 = 2
DNN_TARGET_MYRIAD = 3
DNN_TARGET_VULKAN = 4
DNN_TARGET_FPGA = 5
DNN_TARGET_CUDA = 6
DNN_TARGET_CUDA_FP16 = 7
DNN_TARGET_CPU_FP16 = 10

if not TYPE_CHECKING:  # for help(). Type checkers go by each import's `as`.
    __all__ = [name for name in dir() if name[0] != "_" and name != "TYPE_CHECKING"]
