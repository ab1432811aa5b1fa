using System;
using System.Collections.Generic;
using System.Linq;
using Culvert.Engine;
using Culvert.Tests.Scripted;
using Culvert.Wire;

namespace Culvert.Tests
{
    internal static class SealedPathTests
    {
        public static void VoiceIsBackOnTheStreamWithinASecondAndReturnsWithUdp()
        {
            using var path = new FarEnd();
            Check.Equal((50, 0), path.Speak(50));
            path.Blocked = true;
            path.Speak(50);
            Check.Equal((0, 50), path.Speak(50));
            path.Blocked = false;
            path.Speak(60);
            Check.Equal((50, 0), path.Speak(50));
        }

        public static void AFewLostPingsAreNoOutageForOneWhoSpeaks()
        {
            using var path = new FarEnd();
            path.Speak(50);
            path.PingsToLose = 6;
            Check.Equal((50, 0), path.Speak(50));
        }

        public static void AChallengeIsEchoedAndAReplayIsDropped()
        {
            using var path = new FarEnd();
            byte[] datagram = path.Seal(Script.FromHex("07 08 0102030405060708 20 06 01 01 01 01 01 61"));
            path.Deliver(datagram);
            path.Deliver(datagram);
            path.Runner.Play("event message bob unreliable a 1 0", "quiet 20");
            Check.Equal((1, 1L), (path.Frames.Count(frame => frame == "07:0102030405060708"), path.Runner.Pipe.Stats.Drops["malformed"]));
        }

        public static void ReliableDataInADatagramIsAProtocolError()
        {
            using var path = new FarEnd();
            path.Deliver(path.Seal(Script.Frame("Data 1 0 0 [1] a".Split(' '))));
            path.Runner.Play("client Close \"protocol_error\" ...", "event closed protocol_error");
        }

        private sealed class FarEnd : IDisposable
        {
            private readonly SealedCipher sealer = VectorTests.Cipher(SealedCipher.ToClient), opener = VectorTests.Cipher(SealedCipher.ToRelay);
            private SealedPath path;
            private ulong ping;

            public FarEnd()
            {
                Runner.Network.Datagrams = opened => new Socket(this, opened);
                Runner.Play("join", "client Hello ...", "client Join ...", "relay Welcome 1 27", "relay MemberJoined 1 1 3 \"bob\"", "relay Joined 1 2 3 4096 \"s\"", "result ok", "event joined bob");
                Runner.Relay.Say(Script.FromHex("06 28 a0a1a2a3a4a5a6a7").Concat(Enumerable.Range(0, 32).Select(i => (byte)i)).ToArray());
                Speak(2);
            }

            public Runner Runner { get; } = new();

            public List<string> Frames { get; } = new();

            public bool Blocked { get; set; }

            public int PingsToLose { get; set; }

            /// <summary>Sends frames 20 ms apart, and counts those that came by each way.</summary>
            public (int Datagrams, int Stream) Speak(int frames)
            {
                Frames.Clear();
                int inStream = 0;
                for (int i = 0; i < frames; i++)
                {
                    Runner.Play("send unreliable x*100", "wait 20");
                    inStream += Runner.TakeFrames().Length;
                    if (ping != 0)
                    {
                        Deliver(Seal(Script.Frame($"Pong {ping} {(long)(Runner.Network.Now * 1e6)} {1000 * ping}".Split(' '))));
                    }
                }
                return (Frames.Count(frame => frame.StartsWith("20:", StringComparison.Ordinal)), inStream);
            }

            public byte[] Seal(byte[] frames)
            {
                byte[] datagram = new byte[SealedCipher.MaxSize];
                return datagram.Take(sealer.Seal(frames, datagram)).ToArray();
            }

            public void Deliver(byte[] datagram)
            {
                ping = 0;
                using (Runner.Network.Loop.Enter())
                {
                    path.Receive(datagram.ToArray());
                }
            }

            private void Take(byte[] datagram, int size)
            {
                Check.That(opener.TryOpen(datagram.AsSpan(0, size), out var opened), "a datagram does not open");
                for (ReadOnlySpan<byte> rest = opened; !Blocked && Frame.TryTake(ref rest, out var type, out var body);)
                {
                    Frames.Add($"{(byte)type:x2}:{Script.Hex(body)}");
                    ping = type == FrameType.Ping && PingsToLose-- <= 0 ? new FrameReader(body).Number() : ping;
                }
            }

            public void Dispose()
            {
                Runner.Dispose();
                sealer.Dispose();
                opener.Dispose();
            }

            private sealed class Socket : IDatagrams
            {
                private readonly FarEnd far;

                public Socket(FarEnd far, SealedPath path) => (this.far, far.path) = (far, path);

                public bool IsOpen { get; private set; } = true;

                public void Send(byte[] datagram, int size) => far.Take(datagram, size);

                public void Dispose() => IsOpen = false;
            }
        }
    }
}
