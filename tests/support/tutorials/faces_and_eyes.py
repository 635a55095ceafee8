"""Faces, and then the eyes in each."""

import cv2
from cv2 import CascadeClassifier


def main(photos):
    face_cascade = CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_default.xml")
    eye_cascade = CascadeClassifier()
    if face_cascade.empty() or not eye_cascade.load(cv2.data.haarcascades + "haarcascade_eye.xml"):
        raise SystemExit("no cascades")
    for photo in photos:
        gray = cv2.equalizeHist(cv2.cvtColor(cv2.imread(photo), cv2.COLOR_BGR2GRAY))
        faces = face_cascade.detectMultiScale(gray, 1.2, 3, minSize=(30, 30))
        eyes = [eye_cascade.detectMultiScale(gray[y : y + h, x : x + w]) for x, y, w, h in faces]
        yield faces, eyes
