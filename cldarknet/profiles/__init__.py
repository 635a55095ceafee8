"""What suits each kind of device, as data."""
