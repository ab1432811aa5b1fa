using System;

namespace Culvert.Voice
{
    /// <summary>One speaker's voice: messages go in from the game's thread, and samples come out on the audio thread.</summary>
    public sealed class VoicePlayer
    {
        private const int FadeSize = 5 * VoiceFrame.Millisecond / 2;

        // A speaker who has been silent for this long gives up its decoder.
        private const int KeepDecoderFor = 5 * VoiceFrame.SampleRate;

        private readonly JitterBuffer buffer = new();
        private readonly Resampler resampler;
        private Decoder? decoder;

        // The step that is playing lasts so many samples. The clock counts all that have been read.
        private int length, played;
        private long clock, soundAt;
        private bool silent;

        /// <summary>Makes a silent player, for a sound card of that rate.</summary>
        /// <exception cref="CulvertException">The reason is <see cref="Reasons.OpusMissing"/>.</exception>
        public VoicePlayer(int sampleRate = VoiceFrame.SampleRate)
        {
            Opus.Require();
            resampler = new Resampler(VoiceFrame.SampleRate, sampleRate);
        }

        /// <summary>What its samples are multiplied by.</summary>
        public float Volume { get; set; } = 1;

        /// <summary>Silences it here. <see cref="Pipe.Block"/> also saves the bandwidth.</summary>
        public bool Muted { get; set; }

        /// <summary>Whether speech is playing.</summary>
        public bool IsSpeaking => buffer.Speaking;

        /// <summary>What has become of its frames.</summary>
        public VoiceStats Stats => buffer.Stats;

        internal bool IsActive => decoder != null || !buffer.IsIdle;

        /// <summary>Takes a message of the speaker's. One that is not voice is counted as dropped.</summary>
        public void Push(ReadOnlySpan<byte> message)
        {
            lock (buffer)
            {
                if (VoiceFrame.TryParse(message, out var frame))
                {
                    buffer.Push(clock, frame);
                }
                else
                {
                    buffer.Stats.Dropped++;
                }
            }
        }

        /// <summary>Adds the next samples to each of the interleaved channels. Call it as the sound card needs them, in silence too: it is the clock.</summary>
        public void AddTo(Span<float> pcm, int channels = 1) => Render(pcm, channels, multiply: false);

        /// <summary>Is <see cref="AddTo"/> for an engine that has placed a sound of ones in its world, so that the voice takes that place.</summary>
        public void Multiply(Span<float> pcm, int channels) => Render(pcm, channels, multiply: true);

        private void Render(Span<float> pcm, int channels, bool multiply)
        {
            float gain = Muted ? 0 : Volume;
            lock (buffer)
            {
                // Most members are silent most of the time, and need only their clocks kept.
                if (!IsActive && !multiply && channels > 0)
                {
                    (clock, played) = (clock + resampler.Pass(pcm.Length / channels), length);
                    return;
                }
                for (int at = 0; at + channels <= pcm.Length && channels > 0; at += channels)
                {
                    while (resampler.IsEmpty)
                    {
                        resampler.Put(Next());
                    }
                    float sample = gain * resampler.Take();
                    for (int i = at; i < at + channels; i++)
                    {
                        pcm[i] = multiply ? pcm[i] * sample : pcm[i] + sample;
                    }
                }
            }
        }

        private float Next()
        {
            while (played == length)
            {
                var (action, samples, play) = buffer.Pull(clock);
                (played, length, silent) = (0, play, action == StepAction.Silence);
                if (!silent)
                {
                    (decoder ??= new Decoder()).Run(action, buffer.Packet, samples);
                    soundAt = clock;
                }
                decoder = clock - soundAt > KeepDecoderFor ? null : decoder;
            }
            (clock, played) = (clock + 1, played + 1);
            return silent ? 0 : decoder!.Sample(played - 1, length);
        }

        private sealed class Decoder
        {
            private readonly long[] state = Opus.NewDecoder();
            private readonly float[] pcm = new float[VoiceFrame.Longest + 1], skipped = new float[FadeSize];
            private int samples;
            private bool fades;

            public void Run(StepAction action, ReadOnlySpan<byte> packet, int count)
            {
                samples = count;
                if (!Opus.Decode(state, packet, pcm, count, action == StepAction.Repair))
                {
                    Array.Clear(pcm, 0, count);
                }
                for (int i = 0; i < count; i++)
                {
                    // A crafted packet can decode to anything, and must not deafen, or spoil the mix for the others.
                    pcm[i] = float.IsNaN(pcm[i]) ? 0 : Math.Clamp(pcm[i], -1, 1);
                    pcm[i] = fades && i < FadeSize ? skipped[i] + ((pcm[i] - skipped[i]) * i / FadeSize) : pcm[i];
                }
                if (fades = action == StepAction.Skip)
                {
                    Array.Copy(pcm, skipped, FadeSize);
                }
            }

            /// <summary>One sample of the step, stretched to that length.</summary>
            public float Sample(int index, int length)
            {
                double at = (double)index * (samples - 1) / (length - 1);
                return pcm[(int)at] + ((pcm[(int)at + 1] - pcm[(int)at]) * (float)(at - (int)at));
            }
        }
    }
}
