"""The launches of the plain operations and their gradients, a file for each of cl/ops/."""
