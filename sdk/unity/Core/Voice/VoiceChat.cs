using System;
using System.Collections.Generic;
using System.Linq;

namespace Culvert.Voice
{
    /// <summary>Voice chat on a pipe, as samples in and out, so that any engine can use it. The pipe must be polled.</summary>
    public sealed class VoiceChat : IDisposable
    {
        // More voices at once than anyone can tell apart. A crowd should have "loudest" on its tickets.
        private const int MaxActive = 32;

        private readonly Pipe pipe;
        private readonly int outputRate;
        private readonly Dictionary<string, VoicePlayer> speakers = new();
        private volatile VoicePlayer[] all = Array.Empty<VoicePlayer>(); // for the audio thread

        /// <summary>The rates are the microphone's and the sound card's.</summary>
        /// <exception cref="CulvertException">The reason is <see cref="Reasons.OpusMissing"/>.</exception>
        public VoiceChat(Pipe pipe, int inputRate = VoiceFrame.SampleRate, int outputRate = VoiceFrame.SampleRate)
        {
            (this.pipe, this.outputRate, Microphone) = (pipe, outputRate, new VoiceSender(() => pipe, inputRate));
            _ = new Resampler(VoiceFrame.SampleRate, outputRate); // so that a wrong rate fails here
            pipe.Received += OnEvent;
        }

        /// <summary>Write the microphone's samples to this.</summary>
        public VoiceSender Microphone { get; }

        /// <summary>How many messages were dropped because 32 others were speaking.</summary>
        public long DroppedInCrowd { get; private set; }

        /// <summary>A member's voice, with its volume and mute, which outlast a leave. To place it in a 3D world, read each by itself and not through <see cref="Mix"/>.</summary>
        public VoicePlayer this[string player] => PlayerFor(player);

        /// <summary>Fills the sound card's next block with every speaker.</summary>
        public void Mix(Span<float> pcm, int channels = 1)
        {
            pcm.Clear();
            foreach (var speaker in all)
            {
                speaker.AddTo(pcm, channels);
            }
            foreach (ref float sample in pcm)
            {
                sample = Math.Clamp(sample, -1, 1);
            }
        }

        /// <summary>Stops listening. The pipe stays open.</summary>
        public void Dispose() => pipe.Received -= OnEvent;

        private VoicePlayer PlayerFor(string player)
        {
            lock (speakers)
            {
                if (!speakers.TryGetValue(player, out var speaker))
                {
                    speakers[player] = speaker = new VoicePlayer(outputRate);
                    all = speakers.Values.ToArray();
                }
                return speaker;
            }
        }

        private void OnEvent(PipeEvent e)
        {
            if (e.Kind == EventKind.Message && PlayerFor(e.From) is var player)
            {
                if (player.IsActive || all.Count(other => other.IsActive) < MaxActive)
                {
                    player.Push(e.Data);
                }
                else
                {
                    DroppedInCrowd++;
                }
            }
            else if (e.Kind == EventKind.Left)
            {
                lock (speakers)
                {
                    // A player must not escape a mute by joining again.
                    if (speakers.TryGetValue(e.From, out var left) && !left.Muted && left.Volume == 1)
                    {
                        speakers.Remove(e.From);
                    }
                    all = speakers.Values.ToArray();
                }
            }
        }
    }
}
