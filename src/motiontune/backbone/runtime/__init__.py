"""Running the frozen model on a device: offloading, fp8 and compiling."""
