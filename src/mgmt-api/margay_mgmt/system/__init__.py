"""The appliance itself: its network, firmware and power, through margay-system; and the console's certificate."""
