// Stands in for libnvidia-ml. CARDS lists each card's temperature, or the error that it gives as a negative number.

static const int cards[] = {CARDS};

int nvmlInit_v2(void) { return INIT; }

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = sizeof cards / sizeof *cards;
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, const int **card) {
    *card = &cards[index];
    return 0;
}

int nvmlDeviceGetTemperature(const int *card, int sensor, unsigned *celsius) {
    if (sensor != 0) return 2;
    if (*card < 0) return -*card;
    *celsius = *card;
    return 0;
}
