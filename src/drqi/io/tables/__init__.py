"""Reading and writing tables of any kind, whatever they hold and whatever their format."""
