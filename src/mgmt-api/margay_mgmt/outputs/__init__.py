"""Where plaintext goes: outputs to sensors, and loops through an inline IPS."""
