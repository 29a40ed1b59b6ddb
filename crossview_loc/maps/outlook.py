def draw_outlook(pack):
    return ""
