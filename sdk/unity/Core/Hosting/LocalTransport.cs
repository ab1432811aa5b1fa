using System;
using Culvert.Engine;

namespace Culvert.Hosting
{
    /// <summary>Hands a link's bytes straight to another link of the same loop. It carries the owner's own pipe.</summary>
    internal sealed class LocalTransport : ITransport
    {
        private readonly Loop loop;
        private readonly Link peer;

        private LocalTransport(Loop loop, Link peer) => (this.loop, this.peer) = (loop, peer);

        public string Name => "local";

        public bool IsOpen => true;

        public bool CanWrite => true;

        public static ITransport Dial(Link near, Hub hub) => new LocalTransport(hub.Loop, hub.Accept(null, _ => new LocalTransport(hub.Loop, near)));

        public void Write(ReadOnlyMemory<byte> bytes) => peer.Receive(bytes.Span);

        public void Dispose()
        {
            peer.Fail(CulvertException.Passing(Reasons.ConnectionLost, "the other end closed the connection"));
            loop.Changed();
        }
    }
}
