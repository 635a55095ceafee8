"""Pictures: finding, reading and drawing on them. Nothing here knows a device."""
