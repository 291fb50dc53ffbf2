LED = "LED_GREEN"
I2C = {"sda": "X10", "scl": "X9"}
I2S = {"sck": "Y6", "ws": "Y5", "sd": "Y8"}
SPI = {"mosi": "Y8", "miso": "Y7", "cs": "Y5"}
DEFAULTS = I2C | I2S | SPI | {"adc_pins": ["X1"]}
DEFAULTS["checkpoint_minutes"] = 1440  # FAT, on flash that lasts 10,000 erases
