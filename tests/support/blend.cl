// y = tanh(gain * matrix . (the means of 3x3 windows) + shift). Its helpers' names are also those of
// cl/common/tensor.cl, which must not matter.

float load(Layer self, int channel, int row, int column)
{
    float sum = 0.0f;
    for (int tap = 0; tap < 9; tap++)
        sum += at(self.x, channel, row * self.stride + tap / 3 - 1, column * self.stride + tap % 3 - 1);
    return sum / 9;
}

float address(Layer self, int filter, int row, int column)
{
    float sum = 0.0f;
    for (int channel = 0; channel < self.x.channels; channel++)
        sum += self.matrix[filter * self.x.channels + channel] * load(self, channel, row, column);
    return sum;
}

float forward(Layer self, int filter, int row, int column)
{
    const float y = self.gain[0] * address(self, filter, row, column) + self.shift;
    return self.squash ? tanh(y) : y;
}

float passed(Layer self, int filter, int row, int column)
{
    const float y = at(self.y, filter, row, column);
    return at(self.dy, filter, row, column) * (self.squash ? 1 - y * y : 1);
}

float backward(Layer self, int channel, int row, int column)
{
    float sum = 0.0f;
    for (int down = row - 1; down <= row + 1; down++)
        for (int across = column - 1; across <= column + 1; across++)
            if (down % self.stride == 0 && across % self.stride == 0)
                for (int filter = 0; filter < self.y.channels; filter++)
                    sum += self.matrix[filter * self.x.channels + channel]
                         * passed(self, filter, down / self.stride, across / self.stride);
    return self.gain[0] * sum / 9;
}

float matrix_gradient(Layer self, int index, int row, int column)
{
    return self.gain[0] * passed(self, index / self.x.channels, row, column)
         * load(self, index % self.x.channels, row, column);
}

float gain_gradient(Layer self, int index, int row, int column)
{
    float sum = 0.0f;
    for (int filter = 0; filter < self.y.channels; filter++)
        sum += passed(self, filter, row, column) * address(self, filter, row, column);
    return sum;
}
