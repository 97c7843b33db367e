"""Network traffic as records: two-way flows, with what their hosts have been doing lately.

packets -> meter -+-> looks at flows -> features, with host context and ARP bindings
flow logs --------+
"""
