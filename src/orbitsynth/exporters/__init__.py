"""Writers of the formats that several dataset kinds export."""
