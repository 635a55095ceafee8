"""The job of detection: from pictures to boxes."""
