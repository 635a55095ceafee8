"""Video files, cameras and live streams."""
