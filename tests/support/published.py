"""The published networks and photos that the reference data has Darknet's results for."""

SYNTHETIC = """
    Gaussian_yolov3_BDD darknet19 darknet53 enet-coco resnet50 yolov1-tiny yolov2-tiny-voc
    yolov2-tiny yolov2 yolov3-spp yolov3-tiny-prn yolov3-tiny yolov3 yolov4-csp yolov4-p5
    yolov4-tiny-3l yolov4-tiny yolov4 yolov4x-mish yolov7-tiny yolov7
""".split()
FASTEST = ["yolo-fastest-1.1", "yolo-fastest-1.1-xl"]
PHOTOS = ["dog.jpg", "eagle.jpg", "giraffe.jpg", "horses.jpg", "person.jpg"]
