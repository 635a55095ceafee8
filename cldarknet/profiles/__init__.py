"""What suits each kind of device, as data. To add a kind, add a TOML file to this folder."""
