"""The root agent of an appliance: boot, network, firmware trials and the console menu."""
