"""The steps of `images.decode`: opening a file, checking that it is whole, and its pixels."""
