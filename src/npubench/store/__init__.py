"""What is kept on disk: records, their keys, and the index that joins them into a study."""
