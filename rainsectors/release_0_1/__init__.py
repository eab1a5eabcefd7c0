"""All that is needed only to use the nowcasters and datasets that release 0.1 stored (format 1)."""
