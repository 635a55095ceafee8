"""The stand-ins for cv2.dnn and cv2.CascadeClassifier."""
