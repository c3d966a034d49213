"""Files to grayscale pictures: raster and DICOM decoding, and resizing."""
