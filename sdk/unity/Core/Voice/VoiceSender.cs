using System;
using System.Diagnostics;
using Culvert.Wire;

namespace Culvert.Voice
{
    /// <summary>Encodes a microphone's samples, and speaks them into a pipe. It sends nothing in silence. One thread at a time may write to it.</summary>
    public sealed class VoiceSender
    {
        private const int FrameSize = 20 * VoiceFrame.Millisecond, MaxPacket = 400;

        // In frames: how long speech goes on through the pauses between words, and how often the link is looked at.
        private const int Hangover = 15, AdviceInterval = 50;

        // A source that is this far behind the clock has paused.
        private const int MaxLag = 200 * VoiceFrame.Millisecond;

        private readonly Func<Pipe?> pipe;
        private readonly Resampler resampler;
        private readonly long[] encoder = Opus.NewEncoder();
        private readonly byte[] packet = new byte[MaxPacket], payload = new byte[VoiceFrame.HeaderSize + MaxPacket];
        private readonly Stopwatch clock = Stopwatch.StartNew();
        private readonly uint origin = unchecked((uint)Guid.NewGuid().GetHashCode());
        private float[] frame = new float[FrameSize], previous = new float[FrameSize];
        private long position;
        private int filled, quietFrames, sent;
        private bool mayUsePrevious;

        /// <summary>The function gives the pipe to speak into, or null while there is none.</summary>
        /// <exception cref="CulvertException">The reason is <see cref="Reasons.OpusMissing"/>.</exception>
        public VoiceSender(Func<Pipe?> pipe, int sampleRate = VoiceFrame.SampleRate)
        {
            (this.pipe, resampler) = (pipe, new Resampler(sampleRate, VoiceFrame.SampleRate));
            Opus.Set(encoder, Opus.SetSignal, Opus.SignalVoice);
            Opus.Set(encoder, Opus.SetInBandRepair, 1);
        }

        /// <summary>Whether anything may be sent. For push-to-talk, set it while the key is held.</summary>
        public bool Enabled { get; set; } = true;

        /// <summary>The least level that starts speech, where 127 is full scale and each step a decibel. Lower it for push-to-talk.</summary>
        public int Threshold { get; set; } = 82;

        /// <summary>The level of the last 20 ms, from 1 to 127, for a meter.</summary>
        public int Level { get; private set; } = 1;

        /// <summary>Whether speech is being sent.</summary>
        public bool IsSpeaking { get; private set; }

        /// <summary>Takes any number of samples from -1 to 1, with their channels interleaved, and clips any beyond. It never blocks.</summary>
        public void Write(ReadOnlySpan<float> pcm, int channels = 1)
        {
            for (int at = 0; at + channels <= pcm.Length && channels > 0; at += channels)
            {
                float sum = 0;
                for (int channel = 0; channel < channels; channel++)
                {
                    sum += pcm.At(at + channel);
                }
                for (resampler.Put(float.IsFinite(sum) ? Math.Clamp(sum / channels, -1, 1) : 0); !resampler.IsEmpty;)
                {
                    frame[filled++] = resampler.Take();
                    if (filled == FrameSize)
                    {
                        OnFrame();
                        (frame, previous, filled, position) = (previous, frame, 0, position + FrameSize);
                    }
                }
            }
            long now = (long)(clock.Elapsed.TotalSeconds * VoiceFrame.SampleRate);
            (position, mayUsePrevious) = !IsSpeaking && now - position > MaxLag ? (now, false) : (position, mayUsePrevious);
        }

        private void OnFrame()
        {
            double energy = 0;
            foreach (float sample in frame)
            {
                energy += sample * sample;
            }
            Level = (int)Math.Clamp(Math.Round(Frame.MaxLevel + (10 * Math.Log10(energy / FrameSize))), 1, Frame.MaxLevel);
            quietFrames = Level >= Threshold ? 0 : Math.Min(quietFrames + 1, Hangover);
            var to = pipe();
            if (to?.CanSend != true || !(IsSpeaking || (Enabled && quietFrames == 0)))
            {
                (IsSpeaking, mayUsePrevious) = (false, Enabled);
                return;
            }
            if (!IsSpeaking && mayUsePrevious)
            {
                Send(to, previous, position - FrameSize, end: false); // a word starts before it is loud
            }
            // What was captured after the key's release is not the listeners' to hear.
            Array.Clear(frame, 0, Enabled ? 0 : FrameSize);
            Send(to, frame, position, end: !Enabled || quietFrames == Hangover);
            mayUsePrevious = false;
        }

        private void Send(Pipe to, float[] pcm, long at, bool end)
        {
            if (sent++ % AdviceInterval == 0)
            {
                // Some repair is always worth it, since the listeners' losses cannot be seen.
                var (queue, loss) = to.Congestion;
                Opus.Set(encoder, Opus.SetBitrate, queue > 0.04 ? 16_000 : 32_000);
                Opus.Set(encoder, Opus.SetLossPercent, queue > 0.04 ? 5 : Math.Min(5 + (int)(200 * loss), 30));
            }
            var voice = new VoiceFrame { Timestamp = unchecked(origin + (uint)at), Start = !IsSpeaking, End = end, Packet = packet.AsSpan(0, Opus.Encode(encoder, pcm, packet)) };
            IsSpeaking = !end;
            try
            {
                to.Broadcast(payload.AsSpan(0, voice.WriteTo(payload)), Delivery.Unreliable, Level);
            }
            catch (CulvertException)
            {
                IsSpeaking = false; // it was muted or closed just now, which the pipe's events report
            }
        }
    }
}
