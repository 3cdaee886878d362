"""Files of plaintext: the mirror's, and those captured on demand."""
