"""Hugging Face's models and tokenizers: finding, loading and saving them."""
