"""From labelled pictures to augmented mini-batches."""
