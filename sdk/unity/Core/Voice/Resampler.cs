using System;

namespace Culvert.Voice
{
    /// <summary>Changes the rate of a flow of samples by linear interpolation, which is enough for speech.</summary>
    internal sealed class Resampler
    {
        private readonly double step;
        private double position = 1;
        private float before, after;

        public Resampler(int from, int to) =>
            step = Math.Min(from, to) >= 8000 && Math.Max(from, to) <= 384_000 ? (double)from / to : throw new ArgumentOutOfRangeException(nameof(from), "A sample rate is from 8,000 to 384,000.");

        /// <summary>Whether it needs a sample before it can give one.</summary>
        public bool IsEmpty => position >= 1;

        public void Put(float sample) => (before, after, position) = (after, sample, position - 1);

        /// <summary>Moves on as if so many had been taken, and returns how many that would have used.</summary>
        public int Pass(int count)
        {
            int used = (int)(position += count * step);
            position -= used;
            return used;
        }

        public float Take()
        {
            float sample = before + ((after - before) * (float)position);
            position += step;
            return sample;
        }
    }
}
