"""Installing: MicroPython where it is absent, then the firmware and its settings."""
