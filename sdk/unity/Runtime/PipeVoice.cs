using System;
using System.Linq;
using Culvert.Networking;
using Culvert.Voice;
using UnityEngine;

namespace Culvert.Unity
{
    /// <summary>Voice chat on a player prefab. The object's owner speaks into the pipe, and the others hear it through the object's audio source.</summary>
    [AddComponentMenu("Culvert/Pipe Voice")]
    [RequireComponent(typeof(AudioSource))]
    public sealed class PipeVoice : MonoBehaviour
    {
        private const int PreferredRate = 48000;

        // How long to wait, in seconds, before another try at a microphone that does not work.
        private const double RetryInterval = 3;

        [SerializeField]
        [Tooltip("The pipe that carries the voice, and nothing else. The default is the first on this object.")]
        private NetworkPipe? pipe;

        private MicrophoneReader? reader;
        private AudioClip? recording;
        private string? recordingDevice;
        private double retryAt;

        /// <summary>One of <c>Microphone.devices</c>, or null for the default.</summary>
        public string? Device { get; set; }

        /// <summary>Whether the owner's speech is sent. For push-to-talk, set it while the key is held.</summary>
        public bool Transmit { get; set; } = true;

        /// <summary>The owner's side, with its level and threshold. It is null on other players' objects, and without a microphone.</summary>
        public VoiceSender? Sender { get; private set; }

        /// <summary>The listener's side, with its volume, mute and counts. It is null without libopus.</summary>
        public VoicePlayer? Player { get; private set; }

        /// <summary>Whether this object's player is speaking.</summary>
        public bool IsSpeaking => Sender?.IsSpeaking ?? Player?.IsSpeaking ?? false;

        /// <summary>Why there is no voice, if there is none. It is also logged.</summary>
        public CulvertException? Error { get; private set; }

        private void Awake()
        {
            pipe = pipe != null ? pipe : GetComponent<NetworkPipe>();
            try
            {
                Player = new VoicePlayer(AudioSettings.outputSampleRate);
            }
            catch (CulvertException e)
            {
                Report(e);
                return;
            }

            // A clip of ones comes out of the source as the gain of each channel, with distance and direction in it.
            var source = GetComponent<AudioSource>();
            float[] ones = Enumerable.Repeat(1f, 1024).ToArray();
            (source.clip, source.loop) = (AudioClip.Create("Culvert voice", ones.Length, 1, AudioSettings.outputSampleRate, false), true);
            source.clip.SetData(ones, 0);
        }

        private void OnEnable()
        {
            if (pipe == null)
            {
                Debug.LogError("Pipe Voice needs a pipe: add a Relay Pipe to its object.", this);
            }
            else if (Player != null)
            {
                pipe.onDataReceived += OnData;
                GetComponent<AudioSource>().Play();
            }
        }

        private void OnDisable()
        {
            if (pipe != null)
            {
                pipe.onDataReceived -= OnData;
            }
            GetComponent<AudioSource>().Stop();
            StopRecording();
        }

        private void OnData(ulong sender, ReadOnlySpan<byte> data) => Player?.Push(data);

        private void OnAudioFilterRead(float[] data, int channels) => Player?.Multiply(data, channels);

        private void Update()
        {
            double now = Time.realtimeSinceStartupAsDouble;
            if (Player == null || pipe == null || !pipe.IsOwner || Device != recordingDevice)
            {
                StopRecording();
                recordingDevice = Device;
            }
            else if (reader != null)
            {
                Sender!.Enabled = Transmit;
                if (!reader.Update(now, Microphone.GetPosition(recordingDevice)))
                {
                    Fail(now);
                }
            }
            else if (now >= retryAt && !StartRecording(pipe))
            {
                Fail(now);
            }
        }

        private void Fail(double now)
        {
            StopRecording();
            retryAt = now + RetryInterval;
            Report(MicrophoneReader.Unavailable());
        }

        private void Report(CulvertException error)
        {
            if (Error?.Reason != error.Reason)
            {
                Debug.LogError($"Culvert: {error.Message}", this);
            }
            Error = error;
        }

#if UNITY_WEBGL && !UNITY_EDITOR
        // A web build has no Microphone class, and its pipe has said why it does not work.
        private static class Microphone
        {
            public static int GetPosition(string? device) => 0;
        }

        private bool StartRecording(NetworkPipe into) => false;

        private void StopRecording()
        {
        }
#else
        private bool StartRecording(NetworkPipe into)
        {
            if (Microphone.devices.Length == 0)
            {
                return false;
            }
            Microphone.GetDeviceCaps(Device, out int least, out int most);
            var clip = recording = Microphone.Start(Device, true, 1, most == 0 ? PreferredRate : Math.Clamp(PreferredRate, least, most));
            if (clip == null)
            {
                return false;
            }
            Sender = new VoiceSender(() => into.Pipe, clip.frequency);
            reader = new MicrophoneReader(Sender, clip.samples, clip.channels, (chunk, offset) =>
            {
                clip.GetData(chunk, offset);
                Error = null;
            });
            return true;
        }

        private void StopRecording()
        {
            if (recording != null)
            {
                Microphone.End(recordingDevice);
                Destroy(recording);
            }
            (recording, reader, Sender) = (null, null, null);
        }
#endif
    }
}
