"""Records, labels and attachments, and the gate that judges them."""
