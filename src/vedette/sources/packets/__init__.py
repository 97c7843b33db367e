"""Packets from capture files, pipes and network interfaces."""
