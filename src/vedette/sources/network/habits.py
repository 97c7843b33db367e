HABITS = ("service", "src_device", "dst_device", "src_habit", "dst_habit")
