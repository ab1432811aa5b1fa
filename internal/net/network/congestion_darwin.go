package network

// avoidBBR does nothing, as this system has no BBR.
func avoidBBR(int) {}
