"""Statistics and findings: records in, frames and sentences out."""
