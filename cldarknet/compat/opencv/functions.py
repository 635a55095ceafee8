# ruff: noqa: N816 (the names are OpenCV's)
"""What OpenCV 5 still does as 4 did, and involves no network.

They are looked up once, so that a script may then set `cv2.dnn` to our module.
"""

from cldarknet.media.opencv import import_opencv

_cv2 = import_opencv("cldarknet.dnn")

TICKS_A_SECOND: float = _cv2.getTickFrequency()

Image2BlobParams = _cv2.dnn.Image2BlobParams
NMSBoxes = _cv2.dnn.NMSBoxes
NMSBoxesBatched = _cv2.dnn.NMSBoxesBatched
blobFromImage = _cv2.dnn.blobFromImage
blobFromImageWithParams = _cv2.dnn.blobFromImageWithParams
blobFromImages = _cv2.dnn.blobFromImages
softNMSBoxes = _cv2.dnn.softNMSBoxes
