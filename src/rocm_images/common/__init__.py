"""What every subject needs: errors, settings, files, processes and validation."""
