# Sample keys: anyone can sign with them.
lease_keys: [Y9AmK25f8ZsS1Ms89SMwxzawzA2PBbnOcMaiWHKrLBQ]
sweep_keys: [HvJxiL02M03m671NColjfUKGmoZ6PuaZCKR_DAnyjnQ]
broker_keys: [0fGNlJcYNQac3trU3oOVbrQwG_DiQqD8sLZNrUGJrJQ]
