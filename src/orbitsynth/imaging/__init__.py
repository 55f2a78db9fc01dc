"""The render, label and sense stages that every dataset kind with images shares."""
