"""Sources of pictures, and drawing on them. Nothing here knows a device."""
