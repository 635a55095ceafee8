"""The job of training: data, the step, checkpoints and evaluation."""
