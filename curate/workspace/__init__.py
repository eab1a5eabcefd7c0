"""Looking after a workspace: frames in and out, targets, status, checks and backups."""
