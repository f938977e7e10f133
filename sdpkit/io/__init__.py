"""Readers of users' own files.

:func:`read_recording` (``_recording``) reads a file in these stages:

1. A reader for the file's format (``_formats``) fills ``FileContents`` (``_records``) with columns
   of samples. Each column has the typed ``Metadata`` (``_metadata``) of the narrowest scope, such
   as a data set, sheet or file, that states it. Units are recognised by ``_labels``, and dates and
   times by ``_timestamps``.

   - Nested variables, as in MAT, HDF5 and JSON files, are flattened (``_variables``). JSON
     Lines are read in blocks (``_json``).
   - Delimited text (``_text``) and workbooks (``_workbook``) supply rows of cells (``_cells``).
     The first rows determine the header (``_header``) and the numeric columns. All rows are then
     filtered and converted to columns (``_table``).

2. Each column gets a role, such as signal or time, and the channels are selected (``_channels``).
3. Spectra, long-format tables and missing samples raise an error (``_channels``).
4. The time column and the metadata give the sample rate and the discontinuities (``_time_axis``).

:func:`load_folder` (``_directory``) and :func:`load_history` (``_history``) apply these stages to
each file of a directory, and convert all files to the same channels and units.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
