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

int nvmlDeviceGetUUID(const int *card, char *text, unsigned size) {
    return __builtin_snprintf(text, size, "GPU-%d", (int)(card - cards)) < 0;
}

int nvmlDeviceGetUtilizationRates(const int *card, unsigned rates[2]) {
    rates[0] = 25, rates[1] = 99;
    return *card < 0 ? -*card : 0;
}

int nvmlDeviceGetMemoryInfo(const int *card, unsigned long long bytes[3]) {
    bytes[0] = 6000, bytes[1] = 4000, bytes[2] = 2000;
    return 0;
}

int nvmlDeviceGetMemoryInfo_v2(const int *card, unsigned long long bytes[5]) {
    if ((unsigned)bytes[0] != (40 | 2 << 24)) return 25;
    bytes[1] = 6000, bytes[2] = 500, bytes[3] = 4000, bytes[4] = 1500;
    return *card < 0 ? -*card : 0;
}

int nvmlDeviceGetPowerUsage(const int *card, unsigned *milliwatts) {
    *milliwatts = 70500;
    return 0;
}

int nvmlDeviceGetTotalEnergyConsumption(const int *card, unsigned long long *millijoules) {
    static unsigned long long used = 9000000;
    if (*card < 0) return -*card;
    *millijoules = used += 2500;
    return 0;
}
