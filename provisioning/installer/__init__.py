"""The installer program, which Tinkerbell's agent runs on a netbooted machine.

Tinkerbell's own actions copy an image and write files. This program does what they cannot: it finds a disk by
its identity, verifies the image, erases disks, reads them back, and reports to the run. It travels inside the
run's Template and runs in the official Python image, so it uses only the standard library.
"""
