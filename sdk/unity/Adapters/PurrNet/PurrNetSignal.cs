using PurrNet;
using PurrNet.Packing;

namespace Culvert.Unity
{
    /// <summary>A player's message to the server's copy of an adapter. It is public so that PurrNet generates its serializer.</summary>
    public struct PurrNetSignal : IPackedAuto
    {
        public SceneID Scene;
        public ulong ObjectId;
        public string Message;
    }
}
