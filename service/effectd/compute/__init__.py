"""What every analysis needs in a worker: its rows, its grids, and the loop over blocks of rows."""
